"""One module a command. Each imports the heavy libraries only when it runs, so that --help is quick."""
