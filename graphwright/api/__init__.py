"""The library behind the commands. Its public names are those of ``graphwright`` itself."""
