"""python -m abos_cli"""

from abos_cli.app import main

main()
