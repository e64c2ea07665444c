"""What the commands read and write. The service uses none of it."""
