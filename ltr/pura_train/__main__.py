from pura_train.cli import main

raise SystemExit(main())
