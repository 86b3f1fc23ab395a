from cytodist_service.cli import main

main()
