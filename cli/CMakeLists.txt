# The piazzi command.
