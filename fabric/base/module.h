#pragma once

/* dlopen(), but the program keeps its signal handlers whatever the library does as it loads. */
void *module_open(const char *name);
