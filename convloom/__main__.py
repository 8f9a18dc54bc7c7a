"""`python -m convloom`."""

from convloom.cli import main

main()
