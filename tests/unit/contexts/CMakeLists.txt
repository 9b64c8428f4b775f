sandq_unit_test(cell_text LINKS sandq_executor SEES worker/contexts)
sandq_unit_test(profiles LINKS sandq_executor SEES worker/executor)
