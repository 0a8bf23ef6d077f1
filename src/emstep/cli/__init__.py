"""The command line: a module per command, each with a click object named `command`."""
