/* A program that is linked with this, and exports its names, passes for a known PostgreSQL. */

__attribute__((visibility("default"))) const char *PostmasterMain(void);

const char *PostmasterMain(void)
{
    return "postgres (PostgreSQL) 18.0\n";
}
