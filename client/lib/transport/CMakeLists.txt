# How jobs leave a client and results come back.
sandq_library(USES client/lib/kafka LINKS Threads::Threads)
