"""From a dataset to a scene: seeding, losses, densification and the trainer."""
