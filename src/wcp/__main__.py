"""Run the command as `python -m wcp`."""

from wcp.cli import main

if __name__ == "__main__":
    main()
