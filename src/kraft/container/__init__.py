"""The .kft format: frames, blocks, the index and their checks. See docs/format/container.md."""
