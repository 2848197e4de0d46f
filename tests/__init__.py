"""A regular package, or it would lose to the `tests` that a dependency installs."""
