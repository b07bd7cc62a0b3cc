"""One module per `usv-derain` command. Each declares its arguments and imports its implementation only when run."""
