sandq_unit_test(engine_blueprint LINKS sandq_sandbox SEES worker/channel worker/runtime)
sandq_unit_test(engine_wire LINKS sandq_sandbox PkgConfig::CURL SEES worker/runtime)
sandq_unit_test(engine_info LINKS sandq_sandbox SEES worker/runtime)
