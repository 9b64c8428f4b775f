foreach(name offsets offsets_model scout screening vouching)
  sandq_unit_test(${name} LINKS sandq_dispatch SEES dispatcher)
endforeach()
