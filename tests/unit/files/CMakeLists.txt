sandq_unit_test(file_names LINKS sandq_executor SEES worker)
