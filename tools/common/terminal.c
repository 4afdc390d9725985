#include "tools/common/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

/* The other screen, with no cursor, and no wrapping should the terminal count widths otherwise. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"

bool terminal_is_present(void)
{
	const char *kind = getenv("TERM");

	return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

void terminal_enter(struct terminal *terminal)
{
	struct termios keys;

	if (!terminal->entered) {
		/* In the background this stops us, before we take a shell's settings for ours. */
		tcdrain(STDOUT_FILENO);
		terminal->has_keys = !tcgetattr(STDIN_FILENO, &terminal->saved);
		fputs(ENTER, stdout);
	}
	terminal->entered = true;
	if (!terminal->has_keys)
		return;
	keys = terminal->saved;
	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	tcsetattr(STDIN_FILENO, TCSANOW, &keys);
}

void terminal_leave(struct terminal *terminal)
{
	if (!terminal->entered)
		return;
	terminal->entered = false;
	fputs(LEAVE, stdout);
	fflush(stdout);
	if (terminal->has_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &terminal->saved);
}

void terminal_get_size(size_t *columns, size_t *lines)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	*columns = size.ws_col ? size.ws_col : 80;
	*lines = size.ws_row ? size.ws_row : 24;
}

void terminal_show(const char *text)
{
	fputs(HOME, stdout);
	for (const char *end; (end = strchr(text, '\n')); text = end + 1)
		/* A newline after the last line would scroll. */
		printf("%s%.*s%s", end[1] ? ERASE_LINE : ERASE_BELOW, (int)(end - text), text,
		       end[1] ? "\n" : "");
}

struct glyph {
	char text[16];
	size_t width;
};

static bool changes_direction(wchar_t code)
{
	return (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

static struct glyph take_glyph(const char **text)
{
	struct glyph glyph = { "", 0 };
	mbstate_t state = { 0 };
	wchar_t code;
	size_t size = mbrtowc(&code, *text, strnlen(*text, sizeof(glyph.text) - 1), &state);

	if (size >= sizeof(glyph.text) || wcwidth(code) < 0 || changes_direction(code)) {
		glyph.width = (size_t)snprintf(glyph.text, sizeof(glyph.text), "\\x%02x",
		                               (unsigned char)*(*text)++);
		return glyph;
	}
	memcpy(glyph.text, *text, size);
	glyph.width = (size_t)wcwidth(code);
	*text += size;
	return glyph;
}

size_t terminal_width(const char *text)
{
	size_t width = 0;

	while (*text)
		width += take_glyph(&text).width;
	return width;
}

size_t terminal_print(FILE *out, const char *text, size_t room)
{
	bool cut = terminal_width(text) > room;
	size_t used = 0;

	if (!room)
		return 0;
	while (*text) {
		struct glyph glyph = take_glyph(&text);

		if (used + glyph.width > room - cut)
			break;
		fputs(glyph.text, out);
		used += glyph.width;
	}
	if (cut)
		fputc('~', out);
	return used + cut;
}
