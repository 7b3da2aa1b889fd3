"""`python -m bayesgp`."""

from bayesgp.cli.main import main

raise SystemExit(main())
