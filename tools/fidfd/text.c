// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Names as text in each kind of output, and aligned tables. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fidfd.h"

/* Nothing that is left can move a terminal's cursor, or is wider than a byte. */
char *printable(const char *text)
{
	char *safe = format("%*s", 4 * (int)strlen(text), ""), *to = safe;

	for (const unsigned char *c = (void *)text; *c; c++)
		to += sprintf(to,
			      *c < ' ' || *c > '~' || *c == '\\' ? "\\x%02x" :
								   "%c",
			      *c);
	return safe;
}

/* The length of the UTF-8 character at @c, or 0 if there is none. */
static int decode(const unsigned char *c, uint32_t *point)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	int len = *c < 0x80 ? 1 : __builtin_clz(~((uint32_t)*c << 24));

	*point = *c;
	if (*c < 0x80)
		return 1;
	if (len < 2 || len > 4)
		return 0;
	*point &= 0x7f >> len;
	for (int i = 1; i < len; i++) {
		if ((c[i] & 0xc0) != 0x80)
			return 0;
		*point = *point << 6 | (c[i] & 0x3f);
	}
	if (*point < least[len] || *point > 0x10ffff ||
	    (*point >= 0xd800 && *point <= 0xdfff))
		return 0;
	return len;
}

/* Both formats must be UTF-8, so any other byte is spelt out as \xNN. */
static void print_quoted(const char *text, const char *control_format)
{
	const unsigned char *c = (void *)text;

	putchar('"');
	while (*c) {
		uint32_t point;
		int len = decode(c, &point);

		if (!len)
			printf("\\\\x%02x", *c);
		else if (point == '"' || point == '\\')
			printf("\\%c", point);
		else if (point == '\n')
			fputs("\\n", stdout);
		else if (point < ' ' || (point >= 0x7f && point < 0xa0))
			printf(control_format, point);
		else
			fwrite(c, 1, len, stdout);
		c += len ?: 1;
	}
	putchar('"');
}

void print_json_string(const char *text)
{
	print_quoted(text, "\\u%04x");
}

void print_label_value(const char *text)
{
	print_quoted(text, "\\\\x%02x");
}

/* As one word of a shell's command. */
char *shell_quoted(const char *text)
{
	char *word = grow(NULL, 0, 4 * strlen(text) + 3), *end = word;

	*end++ = '\'';
	for (; *text; text++)
		if (*text == '\'')
			end = stpcpy(end, "'\\''");
		else
			*end++ = *text;
	stpcpy(end, "'");
	return word;
}

void table_cell(struct table *table, char *text)
{
	table->cells = grow(table->cells, table->count, sizeof(text));
	table->cells[table->count++] = text;
}

/* Adds a column for each word. A '>' before one aligns it to the right. */
void table_heading(struct table *table, const char *words)
{
	while (*words) {
		int len = strcspn(words, " ");

		table_cell(table, format("%.*s", len, words));
		table->columns++;
		words += len + !!words[len];
	}
}

static const char *cell_text(const struct table *table, size_t i)
{
	return table->cells[i] +
	       (i < table->columns && *table->cells[i] == '>');
}

void table_print(struct table *table, const char *indent)
{
	size_t columns = table->columns;
	int widths[columns];

	memset(widths, 0, sizeof(widths));
	for (size_t i = 0; i < table->count; i++) {
		int len = strlen(cell_text(table, i));

		if (len > widths[i % columns])
			widths[i % columns] = len;
	}
	for (size_t i = 0; i < table->count; i++) {
		size_t column = i % columns;
		bool last = column == columns - 1;
		int width = widths[column];

		if (*table->cells[column] != '>')
			width = last ? 0 : -width;
		printf("%s%*s%s", column ? "  " : indent, width,
		       cell_text(table, i), last ? "\n" : "");
	}
	for (size_t i = 0; i < table->count; i++)
		free(table->cells[i]);
	free(table->cells);
	*table = (struct table){};
}
