"""A file a section. Each has `build`, from a summary to a section, or to None where it has nothing to say."""
