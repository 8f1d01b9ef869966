"""The common layers, with torch's constructors, attributes and state-dict keys."""
