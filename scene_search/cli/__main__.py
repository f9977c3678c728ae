from scene_search.cli import main

raise SystemExit(main())
