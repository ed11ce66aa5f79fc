"""Git repositories, through GitPython, for the installed commands. The runtime calls git by itself."""
