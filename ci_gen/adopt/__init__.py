"""Help a project switch: init, import, audit and replay."""
