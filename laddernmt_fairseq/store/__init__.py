"""The stored formats: the manifests and checksums of our folders, and checkpoint files."""
