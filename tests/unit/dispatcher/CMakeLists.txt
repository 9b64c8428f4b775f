foreach(name offsets screening)
  sandq_unit_test(${name} LINKS sandq_dispatch SEES dispatcher)
endforeach()
