/* Reads lines of TABLE, a tab, MASK, a tab, NAME, and prints the rows that the plug-in leaves and NAME's
 * slug. */
#include "mask.c"

int main(void) {
    static char line[1 << 16];
    while (fgets(line, sizeof line, stdin)) {
        char *rest = line, *table = strsep(&rest, "\t"), *mask = strsep(&rest, "\t"), slug[GP_SLUG_SIZE];
        gp_table *pin = gp_parse_table(table);
        target_list cards;
        read_mask(pin, mask, &cards);
        for (int i = 0; i < cards.count; i++)
            printf("%u ", cards.at[i]->row);
        gp_slug(slug, rest);
        printf("%s\n", slug);
        fflush(stdout);
        free(pin);
    }
}
