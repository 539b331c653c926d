//! Names from the standard libraries of common languages. An agent knows them, so they are not worth listing.

use std::sync::LazyLock;

use foldhash::HashSet;

const NAMES: &str = "\
    toLowerCase toUpperCase toString toFixed toISOString toLocaleString startsWith endsWith indexOf lastIndexOf \
    findIndex forEach flatMap padStart padEnd trimStart trimEnd charAt charCodeAt fromCharCode replaceAll matchAll \
    localeCompare parseInt parseFloat isNaN isArray isInteger hasOwnProperty fromEntries getTime valueOf RegExp \
    setTimeout clearTimeout setInterval clearInterval setImmediate encodeURIComponent decodeURIComponent \
    AbortController AbortSignal TypeError JavaScript TypeScript GitHub addEventListener removeEventListener \
    querySelector querySelectorAll getElementById preventDefault className useState useEffect useMemo useRef \
    readFile writeFile readFileSync writeFileSync existsSync mkdirSync readdirSync execSync node_modules \
    toBe toEqual toContain toThrow toHaveBeenCalled strictEqual deepStrictEqual beforeEach afterEach \
    __init__ __name__ __main__ ValueError KeyError RuntimeError assertEqual assertTrue assertEquals exist_ok \
    HasPrefix HasSuffix TrimSpace TrimPrefix TrimSuffix ToLower ReadFile WriteFile ReadAll MkdirAll TempDir \
    NewReader NewRequest WithTimeout WithCancel StatusOK StatusCode ResponseWriter HandlerFunc \
    to_string to_owned into_iter unwrap_or is_empty is_some is_none as_str as_ref map_err and_then starts_with \
    assert_eq HashMap HashSet PathBuf ArrayList StringBuilder push_back size_t";

pub fn is_standard(name: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| NAMES.split(' ').collect());
    KNOWN.contains(name)
}
