#include "tools/top/table.h"

#include "fabric/base/error.h"
#include "tools/common/terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Figures give way to a name of up to this width. */
#define NAME_WIDTH_KEPT 16

struct cell {
	char text[32];
};

static struct cell scale(double value, double step, const char *const *units)
{
	struct cell cell;
	size_t unit = 0;

	for (; value >= 999.5 && units[unit + 1]; unit++)
		value /= step;
	snprintf(cell.text, sizeof(cell.text), "%.*f%s", unit && value < 9.95, value, units[unit]);
	return cell;
}

static struct cell format_bytes(double value)
{
	return scale(value, 1024, (const char *[]){ "B", "KiB", "MiB", "GiB", "TiB", NULL });
}

static struct cell format_count(double value)
{
	return scale(value, 1000, (const char *[]){ "", "k", "M", "G", "T", NULL });
}

static struct cell format_bound(double seconds)
{
	struct cell cell = { "long" };

	if (!isinf(seconds))
		snprintf(
			cell.text, sizeof(cell.text), "<%.16s",
			scale(seconds * 1e6, 1000, (const char *[]){ "us", "ms", "s", NULL }).text);
	return cell;
}

static const struct column {
	const char *title;
	int width;
	struct cell (*format)(double value);
} figure_columns[FIGURE_COUNT] = {
	[FIGURE_READ_RATE] = { "READ/s", 6, format_bytes },
	[FIGURE_WRITE_RATE] = { "WRITE/s", 7, format_bytes },
	[FIGURE_TRANSFER_RATE] = { "OPS/s", 5, format_count },
	[FIGURE_READ_MEDIAN] = { "R-P50", 6, format_bound },
	[FIGURE_READ_TAIL] = { "R-P99", 6, format_bound },
	[FIGURE_WRITE_MEDIAN] = { "W-P50", 6, format_bound },
	[FIGURE_WRITE_TAIL] = { "W-P99", 6, format_bound },
	[FIGURE_ERRORS] = { "ERRORS", 6, format_count },
	[FIGURE_RECONNECTS] = { "RECONN", 6, format_count },
};

/* A narrow terminal loses them from the end. */
static const enum figure by_importance[FIGURE_COUNT] = {
	FIGURE_READ_RATE,   FIGURE_WRITE_RATE,   FIGURE_READ_TAIL,
	FIGURE_WRITE_TAIL,  FIGURE_ERRORS,       FIGURE_TRANSFER_RATE,
	FIGURE_READ_MEDIAN, FIGURE_WRITE_MEDIAN, FIGURE_RECONNECTS,
};

struct layout {
	size_t columns, name, state;
	bool shown[FIGURE_COUNT];
};

static struct layout lay_out(const struct peer_rates *peers, size_t count, size_t columns)
{
	struct layout layout = { columns, strlen("PEER"), strlen("STATE"), { false } };
	size_t used;

	for (size_t i = 0; i < count; i++) {
		layout.name = MAX(layout.name, terminal_width(peers[i].name));
		layout.state = MAX(layout.state, terminal_width(peers[i].state));
	}
	layout.state = MIN(layout.state, (columns - 1) / 2);
	used = 1 + layout.state;
	for (size_t i = 0; i < FIGURE_COUNT; i++) {
		size_t width = 1 + (size_t)figure_columns[by_importance[i]].width;

		if (MIN(layout.name, NAME_WIDTH_KEPT) + used + width > columns)
			break;
		layout.shown[by_importance[i]] = true;
		used += width;
	}
	layout.name = MIN(layout.name, columns - used);
	return layout;
}

static void print_padded(FILE *out, const char *text, size_t width)
{
	size_t used = terminal_print(out, text, width);

	fprintf(out, "%*s", (int)(width - used), "");
}

/* With no peer, the titles. A peer that is not up has its last error in place of figures. */
static void print_row(FILE *out, const struct layout *layout, const struct peer_rates *peer)
{
	size_t room = layout->columns - layout->name - 1 - layout->state;

	print_padded(out, peer ? peer->name : "PEER", layout->name);
	fputc(' ', out);
	print_padded(out, peer ? peer->state : "STATE", layout->state);
	if (peer && !peer->up && room > 1 && strcmp(peer->last_error, "none") != 0) {
		fputc(' ', out);
		terminal_print(out, peer->last_error, room - 1);
	}
	for (size_t i = 0; i < FIGURE_COUNT && (!peer || peer->up); i++) {
		const struct column *column = &figure_columns[i];
		struct cell cell = { "-" };

		if (peer && !isnan(peer->figures[i]))
			cell = column->format(peer->figures[i]);
		if (layout->shown[i])
			fprintf(out, " %*s", column->width, peer ? cell.text : column->title);
	}
	fputc('\n', out);
}

static double traffic(const struct peer_rates *peer)
{
	return peer->figures[FIGURE_READ_RATE] + peer->figures[FIGURE_WRITE_RATE];
}

static int compare_interest(const void *first, const void *second)
{
	const struct peer_rates *a = first, *b = second;

	if (a->up != b->up)
		return a->up - b->up;
	if (islessgreater(traffic(a), traffic(b)))
		return traffic(a) > traffic(b) ? -1 : 1;
	return (a->position > b->position) - (a->position < b->position);
}

static void print_summary(FILE *out, const char *title, const struct peer_rates *peers,
                          size_t count, size_t columns)
{
	double read = 0, written = 0;
	struct error line;
	size_t up = 0;

	for (size_t i = 0; i < count; i++) {
		up += peers[i].up;
		read += peers[i].figures[FIGURE_READ_RATE];
		written += peers[i].figures[FIGURE_WRITE_RATE];
	}
	error_format(&line, "%zu of %zu up", up, count);
	if (!isnan(read))
		error_format(&line, "%s, read %s/s, write %s/s", line.text, format_bytes(read).text,
		             format_bytes(written).text);
	error_format(&line, "%s, %s", line.text, title);
	terminal_print(out, line.text, columns);
	fputc('\n', out);
}

/* Returns how many lines it has printed, of `room` at most. */
static size_t print_repairs(FILE *out, const struct peer_rates *peers, size_t count, size_t columns,
                            size_t room)
{
	size_t used = 0;
	struct error line;

	for (const struct peer_rates *peer = peers; peer < peers + count && used < room; peer++) {
		if (!peer->repair)
			continue;
		error_format(&line, "repair of %s: %s, %s left, %s/s", peer->name, peer->repair,
		             format_bytes(peer->to_repair).text,
		             format_bytes(peer->repair_rate).text);
		terminal_print(out, line.text, columns);
		fputc('\n', out);
		used++;
	}
	return used;
}

static void print_lane(FILE *out, const struct lane_rates *lane, size_t columns)
{
	struct error line;

	error_format(&line, "lane %s on %s: %.0f of %.0f paths up", lane->name, lane->domain,
	             lane->paths_up, lane->paths);
	if (!isnan(lane->read_rate))
		error_format(&line, "%s, read %s/s, write %s/s", line.text,
		             format_bytes(lane->read_rate).text,
		             format_bytes(lane->write_rate).text);
	if (!isnan(lane->load))
		error_format(&line, "%s, %.0f%% CPU", line.text, 100 * lane->load);
	terminal_print(out, line.text, columns);
	fputc('\n', out);
}

void top_table_print(FILE *out, const char *title, struct peer_rates *peers, size_t count,
                     const struct lane_rates *lanes, size_t lane_count, size_t columns,
                     size_t lines)
{
	size_t shown = count;
	struct layout layout;
	struct error more;

	print_summary(out, title, peers, count, columns);
	if (lines < 3)
		return;
	lines -= print_repairs(out, peers, count, columns, (lines - 3) / 2);
	lane_count = MIN(lane_count, (lines - 3) / 2);
	for (size_t i = 0; i < lane_count; i++)
		print_lane(out, &lanes[i], columns);
	lines -= lane_count;
	if (count > lines - 2) {
		qsort(peers, count, sizeof(*peers), compare_interest);
		shown = lines - 3;
	}
	layout = lay_out(peers, shown, columns);
	print_row(out, &layout, NULL);
	for (size_t i = 0; i < shown; i++)
		print_row(out, &layout, &peers[i]);
	if (shown == count)
		return;
	error_format(&more, "and %zu more", count - shown);
	terminal_print(out, more.text, columns);
	fputc('\n', out);
}
