"""`python -m gpcal`, the same as the `gpcal` command."""

from gpcal._cli import main

raise SystemExit(main())
