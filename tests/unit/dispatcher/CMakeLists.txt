foreach(name offsets offsets_model overview scout screening vouching)
  sandq_unit_test(${name} LINKS sandq_dispatch SEES dispatcher)
endforeach()
