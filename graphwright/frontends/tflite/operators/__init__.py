"""The converters of TFLite's operators. Importing this registers them all."""
