"""From a scene and a light to radiance, and from radiance to a picture."""
