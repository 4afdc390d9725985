/* uthash and utlist, set up so that running out of memory is an error and not an exit. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

/* Adds `item` through its `handle`, and evaluates to false if there was no memory to do so. */
#define hash_add(handle, table, key, size, item)                                                   \
	({                                                                                         \
		HASH_ADD_KEYPTR(handle, table, key, size, item);                                   \
		(item)->handle.tbl != NULL;                                                        \
	})

/* Empties a table whose handle is `hh`, and whose items are from malloc(). */
#define hash_free_all(table)                                                                       \
	do {                                                                                       \
		__typeof__(table) item_ = (table), next_;                                          \
		HASH_CLEAR(hh, table);                                                             \
		for (; item_; item_ = next_) {                                                     \
			next_ = item_->hh.next;                                                    \
			free(item_);                                                               \
		}                                                                                  \
	} while (0)
