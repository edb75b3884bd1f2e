from tests.support import run_script


def test_the_error_names_the_extra():
    script = """
        import contextlib, sys
        sys.modules["ray"] = None
        import hornbill, hornbill.cli
        with contextlib.redirect_stderr(sys.stdout):
            assert hornbill.cli.main(["predict", "model.h5", "rows.csv", "--ray"]) == 1
        try:
            hornbill.cluster.application({"pets": "pets.h5"})
        except hornbill.OptionError as error:
            print(error)
    """
    assert run_script(script).count("with its extra `ray`") == 2
