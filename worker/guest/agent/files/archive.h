/* FILE_PACK and FILE_UNPACK. Only this worker's agents read the format, so it has no version. */
#pragma once

int archive_pack_main(char **arguments);
int archive_unpack_main(char **arguments);
