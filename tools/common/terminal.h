/* A full-screen display on standard output, and text that fits into its columns. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <termios.h>

/* Starts out zeroed. */
struct terminal {
	bool entered;
	bool has_keys; /* standard input is a terminal, whose settings were `saved` */
	struct termios saved;
};

bool terminal_is_present(void);
/* Either may be called twice in a row. */
void terminal_enter(struct terminal *terminal);
void terminal_leave(struct terminal *terminal);
void terminal_get_size(size_t *columns, size_t *lines);
/* Replaces what is on the screen with `text`, each line of which ends with a newline. */
void terminal_show(const char *text);

/* These two go by LC_CTYPE, and show as \xNN what it cannot show or what steers a terminal. */
size_t terminal_width(const char *text);
/* Prints at most `room` columns, the last of them a ~ if the text is cut. Returns how many. */
size_t terminal_print(FILE *out, const char *text, size_t room);
