from scene_search.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
