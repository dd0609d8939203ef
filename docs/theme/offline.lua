-- Make a page that asks nothing of any other server.

local katex = (os.getenv("CONDA_PREFIX") or "") .. "/lib/node_modules/katex/dist"
local has_katex, fonts = pcall(pandoc.system.list_directory, katex .. "/fonts")
local has_maths = false

local TYPESET = [[
<script>
document.addEventListener("DOMContentLoaded", () => {
  for (const formula of document.querySelectorAll("span.math")) {
    const displayMode = formula.classList.contains("display");
    const tex = formula.textContent;
    try {
      katex.render(tex, formula, { displayMode });
    } catch (error) {
      formula.textContent = tex;
      console.error(error);
    }
  }
});
</script>]]

-- Leave the TeX for KaTeX. Where that is not installed, Pandoc writes MathML instead.
function Math(formula)
  if has_katex then
    has_maths = true
    local kind = formula.mathtype == "DisplayMath" and "display" or "inline"
    return pandoc.Span(pandoc.Str(formula.text), { class = "math " .. kind })
  end
end

function Meta(meta)
  if has_maths then
    quarto.doc.add_html_dependency({
      name = "katex",
      scripts = { katex .. "/katex.min.js" },
      stylesheets = { katex .. "/katex.min.css" },
      resources = pandoc.List(fonts):map(function(font)
        return { name = "fonts/" .. font, path = katex .. "/fonts/" .. font }
      end) .. { { name = "LICENSE", path = katex .. "/../LICENSE" } },
      head = TYPESET,
    })
  end

  -- Quarto takes any HTML table for a Jupyter widget, and loads require.js and jQuery for it.
  meta["header-includes"] = (meta["header-includes"] or pandoc.List()):filter(function(include)
    local widget = false
    include:walk({
      RawBlock = function(raw)
        widget = widget or raw.text:find("require.min.js", 1, true)
      end,
    })
    return not widget
  end)
  return meta
end
