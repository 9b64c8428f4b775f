foreach(name catalog java_names leading_headers)
  sandq_unit_test(${name} LINKS sandq_executor SEES worker/channel worker/languages)
endforeach()
