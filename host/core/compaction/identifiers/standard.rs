//! The names of languages and libraries. An agent knows them, so they are not worth listing.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use crate::text::pattern;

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
    assert_eq HashMap HashSet PathBuf ArrayList StringBuilder push_back size_t \
    onClick onChange onSubmit onInput onBlur onFocus onKeyDown onKeyUp onKeyPress onLoad onScroll onDoubleClick \
    onMouseDown onMouseUp onMouseEnter onMouseLeave onMouseMove onPointerDown onTouchStart onDragStart onDragOver onDrop \
    htmlFor tabIndex autoFocus autoComplete defaultValue viewBox strokeWidth strokeLinecap strokeLinejoin currentColor \
    useCallback useContext useReducer useLayoutEffect createContext forwardRef ReactNode stopPropagation currentTarget \
    createElement appendChild classList innerHTML textContent localStorage sessionStorage getItem setItem \
    getBoundingClientRect requestAnimationFrame URLSearchParams FormData Uint8Array ArrayBuffer TextDecoder TextEncoder \
    backgroundColor borderRadius fontSize fontWeight flexDirection alignItems justifyContent marginTop marginBottom \
    toLocaleDateString toLocaleTimeString beforeAll afterAll spyOn devDependencies compilerOptions \
    FileNotFoundError AttributeError ImportError IndexError OSError NotImplementedError DataFrame read_text write_text \
    NoError ErrorIs NotNil NotEmpty NotContains WriteString IsDir IsZero RLock RUnlock \
    unwrap_or_else unwrap_or_default ok_or ok_or_else filter_map flat_map push_str as_bytes ends_with strip_prefix \
    PartialEq BTreeMap VecDeque iter_mut to_vec with_capacity files_with_matches";

/// The packages and objects of standard libraries, and of the usual test and data libraries.
const QUALIFIERS: &str = "os io fs fmt sys strings strconv bytes bufio errors filepath http httptest json time sync atomic \
    exec context regexp sort slices maps slog reflect runtime testing require assert unicode utf8 hex base64 ioutil \
    Math JSON Object Array Number Promise Date Reflect Buffer React console document window navigator process vi jest \
    re np pd plt torch math random shutil subprocess logging argparse datetime itertools functools asyncio pytest std";

/// Whether the symbol `name` is a language's or a common library's. `before` is the text that leads up to it.
pub fn is_standard(name: &str, before: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| NAMES.split(' ').collect());
    static PACKAGES: LazyLock<HashSet<&str>> = LazyLock::new(|| QUALIFIERS.split(' ').collect());
    let qualified = before.strip_suffix('.').or_else(|| before.strip_suffix("::"));
    let qualifier = qualified.and_then(|before| before.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next());
    let is_matcher = ["toBe", "toHave", "toMatch", "mockRe", "mockImpl"].iter().any(|start| name.starts_with(start));
    KNOWN.contains(name)
        || is_matcher
        || name.starts_with("__") && name.ends_with("__")
        || qualifier.is_some_and(|qualifier| PACKAGES.contains(qualifier))
}

/// Returns each list of names that JavaScript or Python code imports from a package, with that package's name.
pub fn imports(code: &str) -> impl Iterator<Item = (&str, &str)> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        let javascript = r#"import (?:type )?(?:\w+, )?\{((?u:[^}])+)\} from \\?["'](?:@[\w-]+/|node:)?(\w[\w.-]*)"#;
        pattern(&format!(r"(?-u){javascript}|from ([a-z]\w*)[\w.]* import ([\w, ]+)"))
    });
    let found = code.contains("import ").then(|| IMPORT.captures_iter(code)).into_iter().flatten();
    found.filter_map(|found| Some((found.get(1).or(found.get(4))?.as_str(), found.get(2).or(found.get(3))?.as_str())))
}
