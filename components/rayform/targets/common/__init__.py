"""What the Pulumi components of several targets share."""
