// The one-page report, in Typst (typst.app/docs). docs/results.md lists what `report` holds.
#let report = json(bytes(sys.inputs.report))
#let (blue, orange, grey) = (rgb("0072b2"), rgb("d55e00"), luma(90))

#set document(title: "Glioma decision support")
#set page(paper: "a4", margin: (x: 13mm, top: 12mm, bottom: 15mm), footer: text(7.5pt, grey, report.disclaimer))
#set text(font: "DejaVu Sans")
#set par(spacing: 0.8em, leading: 0.5em)

#let small(body) = text(0.82em, grey, body)
#let section(title, body) = block(width: 100%, above: 1.1em)[
  #block(width: 100%, stroke: (bottom: 0.5pt + grey), inset: (bottom: 0.3em), below: 0.5em, strong(title))
  #body
]
#let boxed(fill, stroke, body) = block(width: 100%, fill: fill, stroke: stroke, inset: 0.7em, body)
#let shadow-mark = box(fill: orange, inset: 0.2em, text(0.75em, white, strong("SHADOW, NOT VALIDATED")))

// A note that holds for only some of the rows is numbered.
#let findings(rows) = {
  let notes-of(row) = row.at("notes", default: ())
  let notes = rows.map(notes-of).flatten().dedup()
  let own = notes.filter(note => rows.any(row => note not in notes-of(row)))
  let marks(some) = super(some.filter(note => note in own).map(note => str(own.position(n => n == note) + 1)).join(",", default: ""))
  grid(
    columns: (1fr, auto, auto), column-gutter: 0.7em, row-gutter: 0.5em, align: (left, right, left),
    ..rows.map(row => (
      [#if row.at("shadow", default: false) { shadow-mark } #row.title#marks(notes-of(row))],
      strong(row.value),
      small(row.at("interval", default: "")),
    )).flatten(),
  )
  small(notes.map(note => [#marks((note,))#note]).join(" "))
}

#let drivers(row) = {
  if row.drivers.len() > 0 {
    let bar(driver) = box(
      width: calc.min(calc.abs(driver.log_odds), 1.5) * 5em, height: 0.7em,
      fill: if driver.log_odds > 0 { blue } else { orange },
    )
    par(small[#row.title: what drives it, against the average patient])
    grid(
      columns: (auto, auto, 1fr), column-gutter: 0.7em, row-gutter: 0.4em,
      ..row.drivers.map(one => (one.title, if one.log_odds > 0 [raises it] else [lowers it], bar(one))).flatten(),
    )
  }
  if row.hazard_ratios.len() > 0 { par(small[Hazard ratios: #row.hazard_ratios.join("; ").]) }
}

#let lesion-table(lesions) = {
  table(
    columns: (auto, auto, ..lesions.dates.map(_ => 1fr)), inset: (x: 0.4em, y: 0.3em),
    stroke: (_, y) => (bottom: if y == 0 { 0.5pt + grey } else { 0.3pt + luma(210) }),
    ..([Lesion], [Since the last scan], ..lesions.dates).map(small),
    ..lesions.rows.map(row => (
      [*#row.label* #small[#row.region#if not row.is_measurable [, not measurable]]],
      if row.status in ("new", "grown") { strong(text(orange, row.status)) } else { row.status },
      ..row.cells.map(cell => text(0.88em, if cell == "" [–] else { cell })),
    )).flatten(),
  )
  if lesions.omitted_count > 0 { small[#lesions.omitted_count smaller changes are in the structured report.] }
}

#let opening = {
  grid(
    columns: (1fr, auto), column-gutter: 1em, align: (left, right),
    [#text(1.5em, strong(report.name)) \ ID #(report.patient_id, report.birth_date, report.sex).filter(x => x != "").join(" · ")],
    [
      *Glioma decision support, report #report.number* \
      #if report.study_date != "" [Study of #report.study_date,] #report.accession \
      #small[Issued #report.issued_at#if report.number > 1 [; replaces report #(report.number - 1)]]
    ],
  )
  let edge = (left: 3pt + if report.withdrawn { orange } else { blue })
  boxed(luma(242), edge, for line in report.conclusion { par(text(1.17em, line)) })
}

#let details = {
  if report.changes.len() > 0 { par[*Changed since report #(report.number - 1):* #report.changes.join("; ").] }
  if report.disagreements.len() > 0 {
    boxed(none, 1.2pt + orange)[*Please check.* #report.disagreements.join(" ")]
  }
  if report.comparison_image != none { align(center, image(report.comparison_image, height: 20em, fit: "contain", width: 100%)) }
  if report.lesion_table != none { lesion-table(report.lesion_table) }
  let response-notes = report.response.map(row => row.further_notes).flatten()
  if response-notes.len() > 0 { par(small(response-notes.join(" "))) }
  // With no prognosis, a follow-up's chart takes the column beside its measurements.
  let is-chart-beside = report.comparison_image != none and report.pictures.len() == 1 and report.prognoses.len() == 0
  if report.pictures.len() > 0 and not is-chart-beside {
    layout(size => {
      let wide = report.pictures.map(file => measure(image(file, height: 1cm)).width / 1cm).sum()
      let height = calc.min((if report.comparison_image == none { 24em } else { 17em }).to-absolute(), (size.width - report.pictures.len() * 6pt) / wide)
      align(center, stack(dir: ltr, spacing: 6pt, ..report.pictures.map(file => image(file, height: height))))
    })
  }
  let parts = ()
  let sizes = report.comparisons + report.measurements
  if sizes.len() > 0 { parts.push(section([MRI #small[with 95% intervals]], findings(sizes))) }
  if report.prognoses.len() > 0 {
    parts.push(section([Prognosis #small[with 95% intervals]], {
      findings(report.prognoses)
      report.prognoses.map(drivers).join()
      let missing = report.prognoses.map(row => row.missing).flatten().dedup()
      if missing.len() > 0 { par(small[Not known to the model: #missing.join(", ").]) }
    }))
  }
  if is-chart-beside { parts.push(image(report.pictures.first(), width: 100%)) }
  v(0.3em)
  grid(columns: (1.15fr, 1fr).slice(0, parts.len()), column-gutter: 1.5em, ..parts)
  let markers = (boxed(none, 1pt + black)[
    *From the laboratory*
    #grid(columns: 2, gutter: 0.5em, ..report.laboratory.map(row => (row.title, [#strong(row.result) #box(small(row.detail))])).flatten())
  ],)
  if report.predicted.len() > 0 {
    markers.push(boxed(rgb("fff6e5"), (paint: orange, dash: "dashed"))[
      *Predicted from the slide: NOT test results*
      #findings(report.predicted)
    ])
  }
  grid(columns: (1fr, 2fr).slice(0, markers.len()), column-gutter: 1em, ..markers)
  if report.timeline.len() > 0 {
    let halves = report.timeline.chunks(calc.ceil(report.timeline.len() / 2))
    section([Treatment and course], grid(columns: (1fr, 1fr), column-gutter: 1em, ..halves.map(rows => grid(
      columns: 2, gutter: 0.5em, ..rows.map(row => (text(grey, row.date), row.text)).flatten(),
    ))))
  }
  par[*Chart* #small(if report.newest_fact == "" [holds no dated entry] else [newest entry #report.newest_fact]) \ #report.facts.join("; ")]
  if report.withheld.len() > 0 {
    section([Not given], for one in report.withheld { par(text(0.9em)[#one.titles.join("; "). #emph(one.reason)]) })
  }
  if report.notes.len() > 0 { section([Notes], text(0.9em, report.notes.join(" "))) }
  if report.models.len() > 0 {
    section([Models, and how they did on patients that they never saw], small(
      report.models.map(model => [#model.name#if model.shadow [ (in shadow)]. #model.performance.]).join(linebreak()),
    ))
  }
}

// The largest type with which all of it fits the page. Whatever still doesn't fit is scaled down, never cut.
#layout(size => {
  let set-in(points) = block(width: size.width, text(points, { opening; if not report.withdrawn { details } }))
  let points = (9pt, 8pt, 7pt).find(points => measure(set-in(points)).height <= size.height)
  if points != none { set-in(points) } else {
    scale(calc.min(1, size.height / measure(set-in(6pt)).height) * 99%, origin: top + left, reflow: true, set-in(6pt))
  }
})
