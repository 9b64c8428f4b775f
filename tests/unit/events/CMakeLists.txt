sandq_unit_test(pending_output LINKS sandq_executor SEES worker/executor)
