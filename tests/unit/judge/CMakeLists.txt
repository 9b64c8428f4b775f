sandq_unit_test(comparer LINKS sandq_executor SEES worker/judge)
sandq_unit_test(result_cases LINKS sandq_executor)
