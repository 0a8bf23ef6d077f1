from emstep.cli.main import main

main(prog_name="emstep")
