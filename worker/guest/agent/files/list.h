/* FILE_LIST. */
#pragma once

int file_list_main(char **arguments);
