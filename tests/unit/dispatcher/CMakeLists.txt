foreach(name offsets offsets_model screening)
  sandq_unit_test(${name} LINKS sandq_dispatch SEES dispatcher)
endforeach()
