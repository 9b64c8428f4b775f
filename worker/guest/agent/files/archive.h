/* FILE_PACK and FILE_UNPACK. Only the agent reads the format, and never that of another worker's. */
#pragma once

int archive_pack_main(char **arguments);
int archive_unpack_main(char **arguments);
