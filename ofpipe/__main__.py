from ofpipe._cli import main

main()
