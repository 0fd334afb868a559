from shadowclone_hub.cli.main import main

main()
